"""Fixed sentences that are embedded with every library, to read any encoder's cosines against.

They are things that people say to an assistant which call for no skill. A task that is nearer to one
of them than to any skill is likely small talk. And since most are unrelated to each other, their
cosines show what "unrelated" looks like to the encoder.
"""

SMALL_TALK = (
    "Hello there!",
    "Good morning, how are you doing today?",
    "Hey, what's up?",
    "Thanks a lot, that was helpful.",
    "I really appreciate it.",
    "Goodbye, talk to you later.",
    "It was nice chatting with you.",
    "Okay, sounds good.",
    "Yes, go ahead.",
    "No, never mind.",
    "Sorry, my mistake.",
    "Haha, that's great.",
    "Who are you, and what should I call you?",
    "Are you a person or a machine?",
    "Who built you?",
    "Who do you work for?",
    "How old are you?",
    "Where do you come from?",
    "What do you do for fun?",
    "Do you have a family or pets?",
    "What's your favourite food?",
    "What sorts of things can you help me with?",
    "Tell me a joke.",
    "Tell me something interesting, a bit of trivia.",
    "What is the point of life?",
    "I'm bored and a bit tired.",
    "Lovely weather we're having.",
    "Have a good weekend!",
)
