"""The stated limits on input, each well above what tutoring apps really send."""

MAX_ID_LENGTH = 1024
MAX_SKILLS_PER_ITEM = 32
MAX_MESSAGE_BYTES = 64 * 1024
MAX_NEXT = 100
MAX_CLOCK_SKEW_SECONDS = 15 * 60
MAX_CATALOG_ITEMS = 500_000
MAX_CATALOG_SKILLS = 50_000
