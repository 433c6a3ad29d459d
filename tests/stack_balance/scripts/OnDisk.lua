return "on disk"
