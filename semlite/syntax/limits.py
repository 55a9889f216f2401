"""How large a model's text may be. Each limit lies far above real use."""

MAX_CHARACTERS = 1_000_000
MAX_NAME_LENGTH = 1_000
MAX_NESTING = 50  # of parentheses, and of operations within operations
MAX_PARAMETERS = 200_000  # once several names on the left and c() are multiplied out
MAX_VECTOR_LENGTH = 1_000
MAX_PRODUCT_ORDER = 10  # variables in one a:b
MAX_MODIFIERS = 10  # chained before one name
