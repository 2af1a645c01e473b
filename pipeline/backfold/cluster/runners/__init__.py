"""Where fits run: in this process, or on local, remote or launched workers."""
