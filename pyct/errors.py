"""What goes wrong while a function is converted."""


class ConversionError(Exception):
    """A function cannot be converted. The message gives the cause and the remedy."""


class SourceUnavailable(ConversionError):
    """Python kept no source for the function."""


class ConversionWarning(UserWarning):
    """A callee has source but could not be converted, so it runs as it is."""
