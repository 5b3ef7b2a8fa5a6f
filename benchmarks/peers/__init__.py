"""The tools that shieldc is compared with, driven as their users drive them."""
