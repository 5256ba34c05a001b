"""What both searches share: operators, the generation loop, stopping and checkpoints."""
