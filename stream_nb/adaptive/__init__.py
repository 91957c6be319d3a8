"""The core of AdaptiveBayes: several views of one stream, and the weights that pool them."""
