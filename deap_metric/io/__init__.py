"""Tables, configuration, run folders and report pages."""
