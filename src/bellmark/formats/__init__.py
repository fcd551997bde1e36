"""Models and policies in and out of files, frames and Gymnasium."""
