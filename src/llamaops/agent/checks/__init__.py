"""The checks that `validate-reboot` and `doctor` share, from the card up to the container."""
