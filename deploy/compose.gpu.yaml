# docker compose -f compose.yaml -f compose.gpu.yaml up --build
# The hospitals get PyTorch with CUDA and the host's NVIDIA GPUs. The server needs neither.
x-gpu: &gpu
  build:
    args: {TORCH_BACKEND: "${FEDWARD_TORCH_BACKEND:-}"}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  uto: *gpu
  swa: *gpu
  ktt: *gpu
  kut: *gpu
  huh: *gpu
