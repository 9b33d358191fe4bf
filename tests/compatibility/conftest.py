"""With this file here, pytest puts this folder on the path, so every test can import `records`."""
