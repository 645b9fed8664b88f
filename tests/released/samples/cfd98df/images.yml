# The node's images when its state was saved.
- digests:
  - acme/server@sha256:d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35
  id: sha256:d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35
  tags:
  - llamaops-server:d4735e3a265e
- digests:
  - acme/server@sha256:4fc82b26aecb47d2868c4efbe3581732a3e7cbcc6c2efb32062c08170a05eeb8
  id: sha256:4fc82b26aecb47d2868c4efbe3581732a3e7cbcc6c2efb32062c08170a05eeb8
  tags:
  - acme/server:cuda
  - llamaops-server:4fc82b26aecb
