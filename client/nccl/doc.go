// Package nccl holds NCCL's plugin, libnccl-net-braid.so, which `make lib` builds from plugin/; and in gpu/ its test on a
// real GPU. docs/gpu.md is the manual, and client/internal/nccl has the logic.
package nccl
