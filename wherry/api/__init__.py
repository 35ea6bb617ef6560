"""The API's vocabulary: types, kinds, quantities, selectors and errors. Nothing here does I/O."""
