"""Containers and arrays whose length is traced: buffers with room to spare, and a length."""
