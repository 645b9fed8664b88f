"""Resources: things on a host that can be observed and fixed."""
