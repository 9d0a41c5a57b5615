"""What a fitted table answers: scores, events, draws, imputation and repair."""
