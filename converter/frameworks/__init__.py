"""The back ends that come with the converter. No other code imports a framework."""
