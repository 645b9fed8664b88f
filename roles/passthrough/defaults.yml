nvidia_cards: [0]
