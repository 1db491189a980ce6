// Only a photo that has appeared on the screen can be cleared for publication.

const form = document.querySelector("#contact-sheet");

for (const tile of form?.querySelectorAll(".sheet li") ?? []) {
  const photo = tile.querySelector("img");
  const update = () => {
    const hasLoaded = photo.complete && photo.naturalWidth > 0;
    tile.querySelector("[name=shown]").disabled = !hasLoaded;
    tile.querySelector(".notice").hidden = hasLoaded || !photo.complete;
  };
  photo.addEventListener("load", update);
  photo.addEventListener("error", update);
  update();
}
