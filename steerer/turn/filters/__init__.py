"""The way from the bot's text to the user's."""
