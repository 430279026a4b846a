"""A small real model on this machine: SmolLM2, served by llama.cpp."""
