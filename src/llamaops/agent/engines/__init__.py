"""Servers that llamaops guards and does not deploy: Ollama, LocalAI and Docker Model Runner."""
