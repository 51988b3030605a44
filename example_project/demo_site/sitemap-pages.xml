<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>/</loc></url>
  <url><loc>/only-in-sitemap.html</loc><lastmod>2027-01-01</lastmod></url>
</urlset>
