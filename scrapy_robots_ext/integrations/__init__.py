"""What is needed beside other plugins. Each part is loaded only where its plugin is in use."""
