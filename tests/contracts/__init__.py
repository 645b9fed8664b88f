"""Tests against real programs that need no lab, and no root."""
