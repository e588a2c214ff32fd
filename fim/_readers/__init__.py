"""From what the user named to documents: finding files, dividing them into units, reading and filtering."""
