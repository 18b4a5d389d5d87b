"""What identification and verification share: inputs, scaling, pooling and the discriminant."""
