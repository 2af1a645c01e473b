"""The look-ahead audit: nothing that the user's code says of a row may depend on that row's future."""
