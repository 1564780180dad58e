"""Prints the backend that suits this interpreter's torch and the GPU it sees."""

import torch

if not torch.cuda.is_available():
    print("cpu")
elif torch.version.hip:
    print("hip")
else:
    print("cuda" if torch.cuda.get_device_capability() == (9, 0) else "cpu")
