"""What a call does in the staging form."""
