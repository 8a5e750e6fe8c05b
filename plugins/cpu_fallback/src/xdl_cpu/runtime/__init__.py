"""What runs a schedule: the arena, the loaded code and its cache, and the threads."""
