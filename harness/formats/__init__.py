"""All that depends on the kind of model: reading it, making inputs, references, variants and cutting."""
