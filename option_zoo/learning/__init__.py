"""What methods and trainers share: replay, the critic, normalisers and the minibatch loop."""
