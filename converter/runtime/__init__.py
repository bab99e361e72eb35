"""What generated code calls as `ag__`: all the logic of staging."""
