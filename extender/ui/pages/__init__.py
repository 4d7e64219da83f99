"""What each page shows. The templates only lay it out."""
