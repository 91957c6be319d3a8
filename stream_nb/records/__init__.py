"""Values and columns as compiled code reads them, whatever they came from."""
