return { from = "the folder" }
