"""Jobs and limits without HTTP."""
