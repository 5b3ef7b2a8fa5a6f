"""Take snapshots of all the objects that a simulator holds, and make live copies from them."""
