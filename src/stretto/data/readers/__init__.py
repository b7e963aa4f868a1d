"""Finding a dataset's clips and transcripts, in the layouts that people have."""
