"""One file for each family of causes. Every `Rule` subclass here is found and used."""
