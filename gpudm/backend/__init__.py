"""Array libraries, devices, threads and memory. Only this layer and the kernels know one from another."""

from gpudm.backend.arrays import HOST, Array, Placement, namespace, placement_of, read_later, to_host

__all__ = ["HOST", "Array", "Placement", "namespace", "placement_of", "read_later", "to_host"]
