"""From plain data to pictures and text. Nothing here touches a live graph."""
