# One cluster, seen in four ways.
- topology: anywhere
  cluster_default: true
  flat: true
- topology: ethernet
  cluster_default: false
  tree:
    switches:
      - switch: top
        children: leaf[0-1]
      - switch: leaf0
        nodes: gpu[01-04]
      - switch: leaf1
        nodes: gpu[05-07],login
- topology: racks
  block:
    block_sizes:
      - 2
      - 4
    blocks:
      - block: rack0
        nodes: nv[1-2]
      - block: rack1
        nodes: nv[3-4]
- topology: loops
  ring:
    rings:
      - ring: loop0
        nodes: tpu[3,1-2]
