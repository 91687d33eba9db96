"""What the stores share for reading: indexes by job and time, files of lines, and documents."""
