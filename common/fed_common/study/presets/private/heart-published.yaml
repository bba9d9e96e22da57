# The paper states no rate. An epoch is five noised steps here, so each has to go further.
training: {learning_rate: 0.01}
