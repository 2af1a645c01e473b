"""First studies: `init`, advice and the demos."""
