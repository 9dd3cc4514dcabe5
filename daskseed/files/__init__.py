"""The files that daskseed writes, and how they come to appear whole or not at all."""
