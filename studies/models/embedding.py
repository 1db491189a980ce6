from django.db import models


class Embedding(models.Model):
    """A pretrained model's features of one image, cropped to one border."""

    border = models.ForeignKey("Border", models.CASCADE, related_name="embeddings")
    pixel_hash = models.CharField(max_length=64, default="")
    model = models.CharField(max_length=400, help_text="The recipe's version and a hash of the model's weights.")
    vector = models.BinaryField(help_text="Its feature sets, as an .npz file.")

    class Meta:
        constraints = [models.UniqueConstraint("border", "pixel_hash", "model", name="embedding_once")]
