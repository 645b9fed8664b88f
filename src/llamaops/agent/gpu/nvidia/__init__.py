"""NVIDIA's cards, driver, device files, container toolkit and CUDA."""
