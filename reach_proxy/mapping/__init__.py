"""Values on their way in and out: cleaning params, filling templates, shaping and masking replies. No I/O."""
