version: 1
name: downloads
description: Browsers' unfinished downloads
# Limit: other programs' files end in .part too, so only the usual types of download count.

journal_outside: true

# The browser can resume a paused one, so it only advises.
drafts:
  - path:
      - "**/*.crdownload"
      - "**/*.{7z,bz2,deb,dmg,exe,gz,iso,mkv,mp3,mp4,msi,pdf,pkg,rar,rpm,tar,webm,xz,zip,zst}.part"
    type: file
    owner: {has_it_open: true}
    long_lived: true
    stale_after: 1d
    advice: resume the download in its browser, or remove the file
    command: rm {path}
